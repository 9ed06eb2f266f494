"""From the bytes of a file to checked bars. Nothing here knows the panel."""
