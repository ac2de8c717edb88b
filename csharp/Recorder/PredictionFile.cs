#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;

/// <summary>The tensors and metadata of one prediction, checked against the limits.</summary>
internal sealed class PredictionFile
{
    public PredictionFile(
        Arguments read, ShapedArray? inputs, ShapedArray? outputs, NamedArrays? layers, NamedArrays? weights,
        List<StoredSource> sources, StoredAnswers answers, long trainedSteps, bool continues = false)
    {
        // An empty text may have no tokens.
        var members = read.Required("inputs", inputs, mayBeEmpty: sources.Count > 0);
        if (outputs is not null)
        {
            members.AddRange(read.Required("outputs", outputs, mayBeEmpty: true));
        }
        members.AddRange(read.Members("layers", layers));
        Tensors = members.ConvertAll(member => (member.Key, member.Values));
        if (weights is not null)
        {
            Tensors.AddRange(read.Weights(weights).Select(weight => ("weights/" + weight.Name, weight.Values)));
        }
        Tensors.AddRange(sources.Select((source, row) => (FormattableString.Invariant($"sources/{row}"), ArrayView.Of(source.Content))));
        Metadata.Add((SafetensorsFile.Order, JsonText.OfList(Tensors.Select(tensor => tensor.Key).Concat(answers.Keys))));
        Tensors.AddRange(answers.Arrays);
        read.RequireLimits(Tensors);

        Metadata.Add(("tfmirror.trained_steps", FormattableString.Invariant($"{trainedSteps}")));
        if (continues)
        {
            Metadata.Add(("tfmirror.continues", "true"));
        }
        if (sources.Count > 0)
        {
            Metadata.Add(("tfmirror.sources", JsonText.OfList(sources.Select(source => source.FileName))));
        }
        if (answers.Texts.Count > 0)
        {
            string texts = JsonText.OfObject(answers.Texts);
            if (texts.Length > RunLimits.AnswerTextBytes)
            {
                throw read.Error(
                    $"the answers hold {texts.Length} bytes of text, and the limit is {RunLimits.AnswerTextBytes >> 20} MiB; record a smaller batch");
            }
            Metadata.Add(("tfmirror.texts", texts));
        }
    }

    public List<(string Key, ArrayView Values)> Tensors { get; }

    public List<(string Key, string Text)> Metadata { get; } = new();
}
