"""Taking slides from a DICOMweb archive into a data folder. The archive is only ever read."""
