"""Metal Performance Shaders: a model as its layers, and a simulation of them."""
