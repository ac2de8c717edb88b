#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using Tensorflow;
using Tensorflow.Keras;
using Tensorflow.Keras.Engine;

/// <summary>
/// Runs a Functional or Sequential model one layer at a time, in the model's own order, since
/// TensorFlow.Keras has no hooks. Its classes are reached by reflection, so that its package is not needed.
/// </summary>
internal static class KerasGraph
{
    /// <summary>Every layer's output for inference; null for a subclassed model, which has no graph.</summary>
    public static NamedArrays? Layers(ILayer model, Tensors inputs)
    {
        var layers = new LayerOutputs();
        return Run(model, inputs, "", layers) is null ? null : layers.Layers;
    }

    public static T? Field<T>(object model, string name) where T : class
    {
        for (Type? type = model.GetType(); type is not null; type = type.BaseType)
        {
            if (type.GetField(name, BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic)?.GetValue(model) is T value)
            {
                return value;
            }
        }
        return null;
    }

    private static Tensors? Run(ILayer model, Tensors inputs, string prefix, LayerOutputs layers)
    {
        if (model.GetType().GetProperty("NodesByDepth")?.GetValue(model) is not Dictionary<int, List<INode>> depths
            || Field<Tensors>(model, "inputs") is not { } sources
            || Field<Tensors>(model, "outputs") is not { } sinks)
        {
            return null;
        }
        var values = new Dictionary<long, Tensor>();
        void Bind(Tensors symbols, Tensors tensors)
        {
            foreach (var (symbol, tensor) in symbols.Zip(tensors))
            {
                values[symbol.Id] = tensor;
            }
        }
        Tensors Bound(IEnumerable<Tensor> symbols) => new(symbols.Select(it => values[it.Id]).ToArray());

        Bind(sources, inputs);
        foreach (INode node in depths.OrderByDescending(it => it.Key).SelectMany(it => it.Value).Where(it => !it.is_input))
        {
            string name = prefix + node.Layer.Name;
            Tensors given = Bound(node.KerasInputs);
            layers.Enter(name);
            Tensors outputs = Run(node.Layer, given, name + "/", layers) ?? node.Layer.Apply(given, training: false);
            layers.Leave(name, outputs.OfType<Tensor>().Select(it => ((object)it, TfArrays.Copy(it))).ToList());
            Bind(node.Outputs, outputs);
        }
        return Bound(sinks);
    }
}
