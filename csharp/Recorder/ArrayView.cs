#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;

/// <summary>An array's memory where it lies: one block if rectangular, one a row if jagged.</summary>
internal sealed class ArrayView
{
    private static readonly Dictionary<Type, (string Name, int Size)> Types = new()
    {
        [typeof(float)] = ("F32", 4),
        [typeof(double)] = ("F64", 8),
        [typeof(sbyte)] = ("I8", 1),
        [typeof(short)] = ("I16", 2),
        [typeof(int)] = ("I32", 4),
        [typeof(long)] = ("I64", 8),
        [typeof(byte)] = ("U8", 1),
        [typeof(ushort)] = ("U16", 2),
        [typeof(uint)] = ("U32", 4),
        [typeof(ulong)] = ("U64", 8),
        [typeof(bool)] = ("BOOL", 1),
    };

    private ArrayView(Type element, int[] shape, List<Array> blocks) => (Element, Shape, Blocks) = (element, shape, blocks);

    public Type Element { get; }

    public int[] Shape { get; }

    public List<Array> Blocks { get; }

    public long Count => (long)Blocks.Count * Blocks[0].Length;

    public string TypeName => Types[Element].Name;

    public int ElementSize => SizeOf(Element);

    public bool HoldsFloats => Element == typeof(float) || Element == typeof(double);

    public bool HoldsIntegers => !HoldsFloats && Types.ContainsKey(Element);

    public static ArrayView Of(Array values, int[]? shape = null)
    {
        var own = new List<int>();
        var blocks = new List<Array> { values };
        while (true)
        {
            Array first = blocks[0] ?? throw new ArgumentException("it, or a row of it, is null");
            if (blocks.Any(block => block is null || !SameSize(block, first)))
            {
                throw new ArgumentException("its rows differ in length");
            }
            if (blocks.Any(block => block.GetType() != first.GetType()))
            {
                throw new ArgumentException("its rows differ in type");
            }
            own.AddRange(Enumerable.Range(0, first.Rank).Select(first.GetLength));
            Type element = first.GetType().GetElementType()!;
            if (!ListRows.IsRow(element))
            {
                return CanHold(element)
                    ? new ArrayView(element, own.ToArray(), blocks).Reshaped(shape)
                    : throw new ArgumentException($"it holds {element.Name}, not float, double, Half, integers or bool");
            }
            if (first.Length == 0)
            {
                return new ArrayView(typeof(float), own.ToArray(), new() { Array.Empty<float>() }).Reshaped(shape);
            }
            blocks = blocks.SelectMany(ListRows.Rows).ToList()!;
        }
    }

    public static bool CanHold(Type element) => Types.ContainsKey(element) || HalfFloats.Is(element);

    /// <summary>In bytes, of a type that it can hold.</summary>
    public static int SizeOf(Type element) => Types.TryGetValue(element, out var type) ? type.Size : sizeof(ushort);

    /// <summary>For a type's name in a safetensors file. Null if it can hold no such type.</summary>
    public static Type? ElementNamed(string name) => name switch
    {
        "F16" => typeof(HalfFloats.Float16),
        "BF16" => typeof(HalfFloats.BFloat16),
        _ => Types.FirstOrDefault(type => type.Value.Name == name).Key,
    };

    /// <summary>The memory of a flat array. At run time, an array of signed integers is also one of unsigned ones.</summary>
    public static Span<byte> Bytes(Array block) => block switch
    {
        float[] values => MemoryMarshal.AsBytes(values.AsSpan()),
        double[] values => MemoryMarshal.AsBytes(values.AsSpan()),
        long[] values => MemoryMarshal.AsBytes(values.AsSpan()),
        int[] values => MemoryMarshal.AsBytes(values.AsSpan()),
        short[] values => MemoryMarshal.AsBytes(values.AsSpan()),
        bool[] values => MemoryMarshal.AsBytes(values.AsSpan()),
        _ => ((byte[])block).AsSpan(),
    };

    public static string Text(int[] shape) => $"({string.Join(", ", shape)})";

    public bool Has(int[] shape) => Shape.SequenceEqual(shape);

    public ArrayView AsOneStep() => new(Element, Shape.Prepend(1).ToArray(), Blocks);

    /// <summary>With half precision widened to float, which holds each of its values exactly.</summary>
    public ArrayView Widened() => Types.ContainsKey(Element) ? this : new(typeof(float), Shape, Blocks.ConvertAll<Array>(HalfFloats.Widen));

    public ArrayView Snapshot() => new(Element, Shape, Blocks.ConvertAll(block => (Array)block.Clone()));

    // Counters and flags are stored as doubles.
    public ArrayView AsFloats() => HoldsFloats ? this : Of(Flat<double>(), Shape);

    public T[] Flat<T>()
    {
        var flat = new T[Count];
        NumberCopy.Copy(this, Of(flat));
        return flat;
    }

    public override string ToString() => Text(Shape);

    // As a double, the product cannot wrap round to a size that fits.
    private static bool Fits(int[] shape, long count) =>
        shape.All(size => size > 0) && shape.Aggregate(1.0, (product, size) => product * size) == count;

    private static bool SameSize(Array a, Array b) =>
        a.Length == b.Length && a.Rank == b.Rank && (a.Rank == 1 || Enumerable.Range(0, a.Rank).All(i => a.GetLength(i) == b.GetLength(i)));

    private ArrayView Reshaped(int[]? shape)
    {
        if (shape is null)
        {
            return this;
        }
        // A model's metadata gives -1 for the size of a batch.
        double known = shape.Where(size => size != -1).Aggregate(1.0, (product, size) => product * size);
        int[] sizes = shape.Count(size => size == -1) == 1 ? Array.ConvertAll(shape, size => size == -1 ? (int)(Count / known) : size) : shape;
        bool isEmpty = Count == 0 && sizes.Contains(0) && sizes.All(size => size >= 0);
        return isEmpty || Fits(sizes, Count) ? new ArrayView(Element, sizes, Blocks) : throw new ArgumentException($"its {Count} values do not make the shape {Text(shape)}");
    }
}
