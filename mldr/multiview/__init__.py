"""multiview"""
