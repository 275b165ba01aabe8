"""The Hessian without forming it: products, parts of it, and cheap stand-ins."""
