#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;

/// <summary>An array's memory where it lies: one block if rectangular, one a row if jagged.</summary>
internal sealed record ArrayView(Type Element, int[] Shape, List<Array> Blocks)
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

    public long Count => (long)Blocks.Count * Blocks[0].Length;

    public string TypeName => Types[Element].Name;

    public int ElementSize => Types[Element].Size;

    private bool HoldsFloats => Element == typeof(float) || Element == typeof(double);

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

    public static Span<byte> Bytes(Array block) =>
        MemoryMarshal.CreateSpan(ref MemoryMarshal.GetArrayDataReference(block), Buffer.ByteLength(block));

    // As a double, the product cannot wrap round to a size that fits.
    public static bool Fits(int[] shape, long count) =>
        shape.All(size => size > 0) && shape.Aggregate(1.0, (product, size) => product * size) == count;

    public static string Text(int[] shape) => $"({string.Join(", ", shape)})";

    public bool Has(int[] shape) => Shape.SequenceEqual(shape);

    public ArrayView AsOneStep() => this with { Shape = Shape.Prepend(1).ToArray() };

    /// <summary>With half precision widened to float, which holds each of its values exactly.</summary>
    public ArrayView Widened() => Types.ContainsKey(Element) ? this : new(typeof(float), Shape, Blocks.ConvertAll<Array>(HalfFloats.Widen));

    public ArrayView Snapshot() => this with { Blocks = Blocks.ConvertAll(block => (Array)block.Clone()) };

    // Counters and flags are stored as doubles.
    public ArrayView AsFloats() => HoldsFloats
        ? this
        : Of(Blocks.SelectMany(block => block.Cast<IConvertible>()).Select(it => it.ToDouble(null)).ToArray(), Shape);

    public void CopyTo(ArrayView destination)
    {
        if (!HoldsFloats || !destination.HoldsFloats)
        {
            throw new ArgumentException("only arrays of float and double can be copied");
        }
        int fromLength = Blocks[0].Length, toLength = destination.Blocks[0].Length;
        for (long done = 0; done < Count;)
        {
            int from = (int)(done % fromLength), to = (int)(done % toLength);
            int count = Math.Min(fromLength - from, toLength - to);
            CopyNumbers(
                Bytes(Blocks[(int)(done / fromLength)]).Slice(from * ElementSize, count * ElementSize),
                Bytes(destination.Blocks[(int)(done / toLength)])
                    .Slice(to * destination.ElementSize, count * destination.ElementSize));
            done += count;
        }
    }

    public override string ToString() => Text(Shape);

    // Both hold the same count of numbers, so the longer one holds the doubles.
    private static void CopyNumbers(Span<byte> from, Span<byte> to)
    {
        if (from.Length == to.Length)
        {
            from.CopyTo(to);
            return;
        }
        bool widen = from.Length < to.Length;
        Span<float> floats = MemoryMarshal.Cast<byte, float>(widen ? from : to);
        Span<double> doubles = MemoryMarshal.Cast<byte, double>(widen ? to : from);
        for (int i = 0; i < floats.Length; i++)
        {
            if (widen)
            {
                doubles[i] = floats[i];
            }
            else
            {
                floats[i] = (float)doubles[i];
            }
        }
    }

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
        return isEmpty || Fits(sizes, Count) ? this with { Shape = sizes } : throw new ArgumentException($"its {Count} values do not make the shape {Text(shape)}");
    }
}
