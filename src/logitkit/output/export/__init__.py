"""A model in other languages: `translation` makes one `graph`, which `sql` and `onnx` spell out."""
