namespace TfMirror.Engines;

/// <summary>A tensor or an operation in an engine's graph.</summary>
/// <param name="Engine">The engine that made it.</param>
/// <param name="Handle">That engine's own object for it.</param>
public sealed record Node(IEngine Engine, object Handle)
{
    public static Node operator +(Node a, Node b) => a.Engine.Add(a, b);

    public static Node operator -(Node a, Node b) => a.Engine.Subtract(a, b);

    public static Node operator *(Node a, Node b) => a.Engine.Multiply(a, b);

    public static Node operator -(Node x) => x.Engine.Negative(x);
}
