"""Data sets, file formats, and the LightningDataModules that pair them."""
