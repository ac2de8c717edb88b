#nullable enable

namespace TfMirror.Recording;

using System.Collections;
using System.Collections.Generic;

/// <summary>Lets the recorder take lists. C# allows no conversion from an interface, and an overload would be ambiguous for arrays.</summary>
public static class RecorderLists
{
    /// <summary>The same as <see cref="Recorder.Predict"/>, for inputs in a list or in a list of lists, as tokenizers give them.</summary>
    /// <example><code>recorder.Predict(tokenizer.EncodeToIds(text), sources: new[] { text });</code></example>
    public static void Predict(
        this Recorder recorder, IEnumerable inputs, ShapedArray? outputs = null, NamedArrays? layers = null,
        NamedArrays? weights = null, IEnumerable<object>? sources = null, object? answers = null, bool continues = false) =>
        recorder.Predict(ShapedArray.FromList(inputs), outputs, layers, weights, sources, answers, continues);
}
