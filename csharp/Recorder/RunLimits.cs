#nullable enable

namespace TfMirror.Recording;

/// <summary>The limits of the run format, which its reader enforces too.</summary>
internal static class RunLimits
{
    public const long FileBytes = 2L << 30;
    public const int Layers = 10_000;
    public const int Axes = 16;
    public const int Sources = 10_000;
    public const int SourceFileBytes = 64 << 20;
    public const int SourceTextBytes = 1 << 20;
    public const int Answers = 100_000;
    public const int AnswerTextBytes = 16 << 20;
    public const int AnswerDepth = 16;
}
