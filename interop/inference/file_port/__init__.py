"""An `.onnx` or `.tflite` file as the port: the batches and sizes that it is run on."""
