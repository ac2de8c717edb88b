#nullable enable

namespace TfMirror.Recording;

using System;
using System.Runtime.InteropServices;

/// <summary>
/// Widens float16 and bfloat16. .NET, ONNX Runtime and TorchSharp each have structs of their own for
/// these, so they are known by name.
/// </summary>
internal static class HalfFloats
{
    public static bool Is(Type element) =>
        element is { IsValueType: true, Name: "Half" or "Float16" or "BFloat16" } && Marshal.SizeOf(element) == sizeof(ushort);

    public static bool IsBFloat16(Type element) => element.Name == "BFloat16";

    public static float[] Widen(Array block)
    {
        var bits = new ushort[block.Length];
        RawBytes.Copy(block, 0, bits, 0, bits.LongLength * sizeof(ushort));
        return Widen(bits, IsBFloat16(block.GetType().GetElementType()!));
    }

    public static float[] Widen(ReadOnlySpan<ushort> bits, bool isBFloat16)
    {
        var values = new float[bits.Length];
        Widen(bits, isBFloat16, values);
        return values;
    }

    public static void Widen(ReadOnlySpan<ushort> bits, bool isBFloat16, float[] values)
    {
        for (int i = 0; i < bits.Length; i++)
        {
            values[i] = isBFloat16 ? BitConverter.Int32BitsToSingle(bits[i] << 16) : FromFloat16(bits[i]);
        }
    }

    // A sign, 5 bits of exponent with a bias of 15, and 10 of fraction. A float has 8, 127 and 23.
    private static float FromFloat16(ushort bits)
    {
        int exponent = (bits >> 10) & 0x1F, fraction = bits & 0x3FF;
        int magnitude = exponent switch
        {
            0 => BitConverter.SingleToInt32Bits(fraction / (float)(1 << 24)),
            0x1F => (0xFF << 23) | (fraction << 13),
            _ => ((exponent - 15 + 127) << 23) | (fraction << 13),
        };
        return BitConverter.Int32BitsToSingle(((bits & 0x8000) << 16) | magnitude);
    }

    /// <summary>A number as a file holds it, so that loaded weights take no more memory than the file.</summary>
    [StructLayout(LayoutKind.Sequential, Size = sizeof(ushort))]
    public struct Float16
    {
    }

    /// <summary>Likewise.</summary>
    [StructLayout(LayoutKind.Sequential, Size = sizeof(ushort))]
    public struct BFloat16
    {
    }
}
