"""Tools for those who work on spotcast. They are not part of the package."""
