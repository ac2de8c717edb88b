namespace TfMirror.Engines;

/// <summary>The engine that this build holds. The <c>Engine</c> build property picks it.</summary>
public static class Engine
{
    /// <summary>A new, empty graph on the native TensorFlow library at <paramref name="library"/>.</summary>
    /// <exception cref="SetupException">That library will not serve.</exception>
    public static IEngine Open(string library) =>
#if TFNET
        TfNet.TfNetEngine.Open(library);
#else
        CApi.CApiEngine.Open(library);
#endif
}

/// <summary>The machine lacks something. The message gives the remedy.</summary>
public sealed class SetupException(string message) : Exception(message);
