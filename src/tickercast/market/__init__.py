"""Files and downloads in, a checked panel out."""
