"""Runs `.tflite` files as ports. Only `opening` can be imported without the `[litert]` extra."""
