"""`hf-plangen demo`: the pipeline in a browser."""
