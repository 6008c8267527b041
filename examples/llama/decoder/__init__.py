"""A Llama decoder in NKI, a kernel to a file. Start with `forward.py`. Nothing here depends on Hadal."""
