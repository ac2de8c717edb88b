#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using Tensorflow;
using Tensorflow.NumPy;

/// <summary>Gets values out of TensorFlow.NET's tensors, feeds and sessions.</summary>
internal static class TfArrays
{
    private static readonly ConditionalWeakTable<Tensor, Tensor> Casts = new();

    public static ShapedArray Copy(Tensor tensor) => Copy(tensor as NDArray ?? Widened(tensor).numpy(), new(), "");

    /// <summary>Reuses the memory of the last copy to the same slot.</summary>
    public static ShapedArray Copy(NDArray array, Dictionary<string, Array> slots, string slot)
    {
        T[] Values<T>(Action<IntPtr, T[], int, int> copy)
        {
            int size = checked((int)array.size);
            if (slots.GetValueOrDefault(slot) is not T[] values || values.Length != size)
            {
                slots[slot] = values = new T[size];
            }
            copy(array.buffer, values, 0, size);
            GC.KeepAlive(array);
            return values;
        }

        Array flat = array.dtype switch
        {
            TF_DataType.TF_FLOAT => Values<float>(Marshal.Copy),
            TF_DataType.TF_DOUBLE => Values<double>(Marshal.Copy),
            TF_DataType.TF_INT32 => Values<int>(Marshal.Copy),
            TF_DataType.TF_INT64 => Values<long>(Marshal.Copy),
            TF_DataType.TF_UINT8 or TF_DataType.TF_BOOL => Values<byte>(Marshal.Copy),
            var other => throw new NotSupportedException($"a tensor of {other} cannot be recorded"),
        };
        return new ShapedArray(flat, array.shape.dims);
    }

    public static ShapedArray Fed(FeedItem feed, Func<NDArray, ShapedArray> copy) => feed.Value switch
    {
        Array array => array,
        Tensor tensor => copy(tensor as NDArray ?? tensor.numpy()),
        _ => throw new ArgumentException("a batch must be fed as an NDArray or an array"),
    };

    // A model with one input has a lone array, and not a list of one.
    public static ShapedArray? OneOrList(IEnumerable<ShapedArray?> arrays)
    {
        ShapedArray?[] list = arrays.ToArray();
        return list.Length == 1 ? list[0] : (ShapedArray)list;
    }

    /// <summary>The result of each fetch. The session itself drops a repeated one from its results.</summary>
    public static Dictionary<object, NDArray> Fetch(Session session, IEnumerable<object> fetches, FeedItem[] feeds)
    {
        object[] distinct = fetches.Distinct<object>(ReferenceEqualityComparer.Instance).ToArray();
        object[] fetched = Array.ConvertAll(distinct, it => it is Tensor tensor ? Casts.GetValue(tensor, Widened) : it);
        return distinct.Zip(session.run(fetched, feeds))
            .ToDictionary(it => it.First, it => it.Second, (IEqualityComparer<object>)ReferenceEqualityComparer.Instance);
    }

    public static (string Name, Tensor Output)[] Distinct(IEnumerable<(string Name, Tensor Output)>? layers)
    {
        (string Name, Tensor Output)[] list = layers?.ToArray() ?? Array.Empty<(string, Tensor)>();
        return list.GroupBy(it => it.Name).FirstOrDefault(same => same.Count() > 1) is { } twice
            ? throw new ArgumentException($"two layers have the name '{twice.Key}'")
            : list;
    }

    // The library cannot read a tensor of half precision.
    private static Tensor Widened(Tensor tensor) =>
        tensor.dtype is TF_DataType.TF_HALF or TF_DataType.TF_BFLOAT16 ? math_ops.cast(tensor, TF_DataType.TF_FLOAT) : tensor;
}
