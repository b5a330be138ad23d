"""The methods that the papers compare with. Each is imported from its own module."""
