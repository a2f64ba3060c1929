"""The release number. The build reads it from here, so it needs no package metadata."""

__version__ = "0.5.0"
