#nullable enable

namespace TfMirror.Recording;

using System;

/// <summary>Copies numbers in row-major order between arrays of any form, and converts them on the way.</summary>
internal static class NumberCopy
{
    private const int Part = 1 << 14;

    /// <summary>Both must hold the same count of numbers.</summary>
    public static void Copy(ArrayView from, ArrayView to)
    {
        bool isSame = from.Element == to.Element;
        bool widensIntegers = to.Element == typeof(long) && from.HoldsIntegers && from.Element != typeof(ulong);
        if (!isSame && !to.HoldsFloats && !widensIntegers)
        {
            throw new ArgumentException(
                $"values of {from.Element.Name} cannot fill an array of {to.Element.Name}; only arrays of float and double take any numbers");
        }
        int fromLength = from.Blocks[0].Length, toLength = to.Blocks[0].Length;
        int room = Math.Min(Part, Math.Min(fromLength, toLength));
        Type stored = HalfFloats.Is(from.Element) ? typeof(ushort) : from.Element == typeof(bool) ? typeof(byte) : from.Element;
        Array read = Array.CreateInstance(stored, room), converted = isSame ? read : Array.CreateInstance(to.Element, room);
        float[]? widened = !isSame && HalfFloats.Is(from.Element) ? new float[room] : null;
        int fromSize = from.ElementSize, toSize = to.ElementSize;
        for (long done = 0; done < from.Count;)
        {
            long fromPlace = done % fromLength, toPlace = done % toLength;
            int count = (int)Math.Min(room, Math.Min(fromLength - fromPlace, toLength - toPlace));
            RawBytes.Copy(from.Blocks[(int)(done / fromLength)], fromPlace * fromSize, read, 0, count * fromSize);
            if (widened is not null)
            {
                HalfFloats.Widen((ushort[])read, HalfFloats.IsBFloat16(from.Element), widened);
            }
            if (!isSame)
            {
                Convert(widened ?? read, converted, count);
            }
            RawBytes.Copy(converted, 0, to.Blocks[(int)(done / toLength)], toPlace * toSize, count * toSize);
            done += count;
        }
    }

    private static void Convert(Array from, Array to, int count)
    {
        if (from is double[] doubles && to is float[] floats)
        {
            for (int i = 0; i < count; i++)
            {
                floats[i] = (float)doubles[i];
            }
        }
        else
        {
            Array.Copy(from, to, count); // It widens any number.
        }
    }
}
