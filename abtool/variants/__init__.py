"""Making a side runnable: built from source, grafted into a prebuilt host, or prebuilt."""
