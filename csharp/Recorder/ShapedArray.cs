#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;

/// <summary>
/// An array of numbers and its shape. Any rectangular or jagged array converts to it. It refers to
/// the array and does not copy it, so one made before the training loop sees every update in place.
/// As inputs, targets, outputs or sample weights it may stand for several arrays: a
/// <c>ShapedArray[]</c> and a <see cref="NamedArrays"/> convert to it too.
/// </summary>
public sealed class ShapedArray
{
    private readonly object _values;
    private readonly int[]? _shape;

    /// <summary>Gives a shape to values that lie in row-major order. One size may be -1. No sizes make a scalar.</summary>
    public ShapedArray(Array values, params int[] shape) => (_values, _shape) = (values, (int[])shape.Clone());

    /// <summary>The same, for libraries whose shapes are <c>long[]</c>.</summary>
    public ShapedArray(Array values, long[] shape)
        : this(values, Array.ConvertAll(shape, size => checked((int)size)))
    {
    }

    private ShapedArray(object values) => _values = values;

    /// <summary>The size of each axis.</summary>
    public int[] Shape => (int[])View().Shape.Clone();

    // A jagged array's type gives the rank of its rows, so it is none of these.
    internal bool IsList => _values is ShapedArray[] || _values.GetType() == typeof(Array[]);

    /// <summary>One of the several arrays that it stands for. A list's have the names "0", "1", ...</summary>
    public ShapedArray this[string name] => Parts() is { } parts
        ? parts.Find(part => part.Name == name).Array
            ?? throw new KeyNotFoundException($"there is no array '{name}' among {string.Join(", ", parts.Select(part => part.Name))}")
        : throw new KeyNotFoundException($"there is no array '{name}': this is one array, without a name");

    /// <summary>Takes the array with the shape that it has.</summary>
    [return: System.Diagnostics.CodeAnalysis.NotNullIfNotNull("values")]
    public static implicit operator ShapedArray?(Array? values) => values is null ? null : new((object)values);

    /// <summary>Copies a list, such as token ids.</summary>
    [return: System.Diagnostics.CodeAnalysis.NotNullIfNotNull("values")]
    public static implicit operator ShapedArray?(List<int>? values) => values?.ToArray();

    /// <summary>Copies a list, such as token ids.</summary>
    [return: System.Diagnostics.CodeAnalysis.NotNullIfNotNull("values")]
    public static implicit operator ShapedArray?(List<long>? values) => values?.ToArray();

    /// <summary>Takes several inputs, targets or sample weights by name.</summary>
    [return: System.Diagnostics.CodeAnalysis.NotNullIfNotNull("arrays")]
    public static implicit operator ShapedArray?(NamedArrays? arrays) => arrays is null ? null : new(arrays);

    /// <summary>Takes any list of numbers, or list of lists.</summary>
    /// <example><code>inputs["input_ids"] = ShapedArray.FromList(tokenizer.EncodeToIds(text));</code></example>
    public static ShapedArray FromList(System.Collections.IEnumerable values) => ListRows.ToArray(values);

    /// <summary>Copies an array as it is now, for a layer's output that a later layer overwrites.</summary>
    /// <example><code>layers["conv"] = ShapedArray.Copy(buffer);</code></example>
    public static ShapedArray Copy(ShapedArray array) => new(array.View().Snapshot());

    /// <summary>Copies values that lie in row-major order, such as those of ONNX Runtime's <c>OrtValue</c>.</summary>
    /// <param name="values">Numbers of any type that an array may hold.</param>
    /// <param name="shape">The size of each axis.</param>
    /// <example><code>ShapedArray.Copy(value.GetTensorDataAsSpan&lt;float&gt;(), value.GetTensorTypeAndShape().Shape)</code></example>
    public static ShapedArray Copy<T>(ReadOnlySpan<T> values, long[] shape) where T : unmanaged => new(values.ToArray(), shape);

    /// <summary>The same, for a shape of <c>int</c>.</summary>
    public static ShapedArray Copy<T>(ReadOnlySpan<T> values, ReadOnlySpan<int> shape) where T : unmanaged =>
        new(values.ToArray(), shape.ToArray());

    /// <summary>The same, for a <c>float[]</c> or a <c>Span&lt;float&gt;</c>, whose type C# does not infer.</summary>
    public static ShapedArray Copy(ReadOnlySpan<float> values, long[] shape) => Copy<float>(values, shape);

    /// <summary>The same, for a shape of <c>int</c>, as ONNX Runtime's <c>DenseTensor</c> has.</summary>
    public static ShapedArray Copy(ReadOnlySpan<float> values, ReadOnlySpan<int> shape) => Copy<float>(values, shape);

    /// <summary>Copies bfloat16 values that are kept as their bits. An array of <c>ushort</c> holds integers.</summary>
    /// <param name="bits">The values, in row-major order.</param>
    /// <param name="shape">The size of each axis.</param>
    public static ShapedArray FromBFloat16(ReadOnlySpan<ushort> bits, params int[] shape) =>
        new(HalfFloats.Widen(bits, isBFloat16: true), shape);

    /// <summary>A flat copy in row-major order.</summary>
    public float[] ToFloats() => View().Flat<float>();

    /// <summary>A flat copy in row-major order.</summary>
    public double[] ToDoubles() => View().Flat<double>();

    /// <summary>A flat copy of integers, in row-major order.</summary>
    public long[] ToLongs() => View().Flat<long>();

    /// <summary>A flat copy of integers, such as token ids, in row-major order.</summary>
    public int[] ToInts() => Array.ConvertAll(ToLongs(), value => checked((int)value));

    /// <summary>Fills an array of the same shape: one of float, of double, or of this one's own type.</summary>
    public void CopyTo(ShapedArray destination)
    {
        ArrayView from = View(), to = destination.View();
        if (!to.Has(from.Shape))
        {
            bool outputsFirst = from.Shape.Length > 1 && to.Has(
                from.Shape[^2..].AsEnumerable().Reverse().Concat(from.Shape[..^2]).ToArray());
            throw new ArgumentException(
                $"values of shape {from} do not fit an array of shape {to}"
                + (outputsFirst ? "; see `tfmirror weights --outputs-first`" : ""));
        }
        NumberCopy.Copy(from, to);
    }

    internal static ShapedArray Of(ArrayView view) => new(view);

    /// <summary>Null unless it is one array of arrays or lists.</summary>
    internal List<Array?>? JaggedRows() =>
        _values is Array { Rank: 1 } values && _shape is null && !IsList && ListRows.IsRow(values.GetType().GetElementType()!)
            ? ListRows.Rows(values).ToList()
            : null;

    internal ArrayView View() => _values switch
    {
        ArrayView copy => copy,
        Array values when !IsList => ArrayView.Of(values, _shape),
        _ => throw new ArgumentException("it holds several arrays, where one is needed"),
    };

    /// <summary>The arrays that it stands for, or null if it is one. A list's names are "0", "1", ...</summary>
    internal List<(string Name, ShapedArray? Array)>? Parts() => _values switch
    {
        NamedArrays named => named.Select(it => (it.Key, (ShapedArray?)it.Value)).ToList(),
        object?[] list when IsList =>
            list.Select((it, i) => (FormattableString.Invariant($"{i}"), it as ShapedArray ?? it as Array)).ToList(),
        _ => null,
    };
}
