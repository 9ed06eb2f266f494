"""One network per file: layers and forward, nothing else."""
