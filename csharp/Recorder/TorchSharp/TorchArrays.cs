#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using TorchSharp;
using static TorchSharp.torch;

/// <summary>Gets values out of TorchSharp's tensors.</summary>
public static class TorchArrays
{
    /// <summary>Copies a tensor from any device, for <see cref="Recorder"/>. Half precision is widened exactly.</summary>
    /// <example><code>recorder.Predict(x.ToShapedArray(), y.ToShapedArray());</code></example>
    public static ShapedArray ToShapedArray(this Tensor tensor)
    {
        using var scope = NewDisposeScope();
        Tensor host = tensor.detach().cpu();
        host = host.is_sparse ? host.to_dense() : host;
        host = (host.dtype is ScalarType.Float16 or ScalarType.BFloat16 ? host.to_type(ScalarType.Float32) : host).contiguous();
        Type element = host.dtype switch
        {
            ScalarType.Float32 => typeof(float),
            ScalarType.Float64 => typeof(double),
            ScalarType.Int8 => typeof(sbyte),
            ScalarType.Int16 => typeof(short),
            ScalarType.Int32 => typeof(int),
            ScalarType.Int64 => typeof(long),
            ScalarType.Byte => typeof(byte),
            ScalarType.Bool => typeof(bool),
            var other => throw new NotSupportedException($"a tensor of {other} cannot be recorded"),
        };
        var values = Array.CreateInstance(element, host.numel());
        host.bytes.CopyTo(ArrayView.Bytes(values));
        return new ShapedArray(values, host.shape);
    }

    /// <summary>A lone tensor, or those in nested tuples, lists and dictionaries, under dotted names.</summary>
    internal static ShapedArray? Copy(object? value)
    {
        var named = new NamedArrays();
        foreach (var (path, tensor) in Leaves(value))
        {
            named[path] = tensor.ToShapedArray();
        }
        return value is Tensor && named.Count == 1 ? named[""] : named.Count == 0 ? null : (ShapedArray)named;
    }

    /// <summary>Each tensor with its path, in order. Anything else is skipped.</summary>
    internal static IEnumerable<(string Path, Tensor Tensor)> Leaves(object? value, string path = "")
    {
        if (value is Tensor tensor)
        {
            return tensor.IsInvalid || tensor.numel() == 0 ? Array.Empty<(string, Tensor)>() : new[] { (path, tensor) };
        }
        IEnumerable<(object Name, object? Part)> parts = value switch
        {
            IDictionary named => named.Keys.Cast<object>().Select(key => (key, named[key])),
            ITuple tuple => Enumerable.Range(0, tuple.Length).Select(i => ((object)i, tuple[i])),
            IEnumerable<object?> list => list.Select((part, i) => ((object)i, part)),
            _ => Array.Empty<(object, object?)>(),
        };
        return parts.SelectMany(it => Leaves(it.Part, path == "" ? $"{it.Name}" : $"{path}.{it.Name}"));
    }
}
