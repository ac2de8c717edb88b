"""The Python reference: model, loss, optimizer and a plain training loop."""
