"""The values inside a model's layers that a port may record, under the words that porters use."""
