//! Fuzz targets for the parsers written in this project.
