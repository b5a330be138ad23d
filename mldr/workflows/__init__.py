"""The only code that puts datamodules, models and callbacks together."""
