"""Job settings: parsing, validation, input fingerprints and the job file that `init` writes."""
