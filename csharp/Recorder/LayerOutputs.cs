#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;

/// <summary>Collects the layer outputs of one forward pass, and names them as the Python recorder does.</summary>
internal sealed class LayerOutputs
{
    private readonly Dictionary<string, int> _calls = new();
    private readonly Dictionary<string, int> _keptAtEntry = new();
    private List<(object Tensor, ShapedArray Values)> _newest = new();

    public NamedArrays Layers { get; } = new();

    public bool HasRun(string name) => _calls.ContainsKey(name);

    public void Enter(string name) => _keptAtEntry[name] = Layers.Count;

    /// <summary>Keeps a layer's tensors, each with a copy, unless it only hands on those of its last child.</summary>
    public void Leave(string name, List<(object Tensor, ShapedArray Values)> outputs)
    {
        int call = _calls[name] = _calls.GetValueOrDefault(name) + 1;
        bool isContainer = Layers.Count > _keptAtEntry.GetValueOrDefault(name);
        if (outputs.Count == 0 || (isContainer && outputs.All(IsNewest)))
        {
            return;
        }
        string stem = call == 1 ? name : $"{name}#{call}";
        for (int i = 0; i < outputs.Count; i++)
        {
            Layers[i == 0 ? stem : $"{stem}:{i}"] = outputs[i].Values;
        }
        _newest = outputs;
    }

    /// <summary>Whether two copies, each of one block, hold the same bits.</summary>
    public static bool Same(ShapedArray a, ShapedArray b) =>
        ArrayView.Bytes(a.View().Blocks[0]).SequenceEqual(ArrayView.Bytes(b.View().Blocks[0]));

    // A container may have changed its child's tensor in place.
    private bool IsNewest((object Tensor, ShapedArray Values) output) =>
        _newest.Any(it => ReferenceEquals(it.Tensor, output.Tensor) && Same(it.Values, output.Values));
}
