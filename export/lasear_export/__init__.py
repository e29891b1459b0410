"""From a trained network to a model file: graph, rewrites, int8, TFLite and ONNX."""
