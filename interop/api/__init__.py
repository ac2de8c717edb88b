"""`interop.check` and `interop.assert_agrees`: load the model, and pick the port's check."""
