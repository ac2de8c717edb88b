"""The C# engines: find the SDK, build, host the CLR, and train in a process of their own."""
