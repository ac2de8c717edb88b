#nullable enable

namespace TfMirror.Recording;

using System;
using System.Runtime.InteropServices;

/// <summary>
/// Widens float16 and bfloat16. ONNX Runtime and TorchSharp each have structs of their own for
/// these, so they are known by name.
/// </summary>
internal static class HalfFloats
{
    public static bool Is(Type element) =>
        element is { IsValueType: true, Name: "Half" or "Float16" or "BFloat16" } && Marshal.SizeOf(element) == sizeof(ushort);

    public static float[] Widen(Array block) => Widen(
        MemoryMarshal.Cast<byte, ushort>(MemoryMarshal.CreateSpan(ref MemoryMarshal.GetArrayDataReference(block), checked(block.Length * sizeof(ushort)))),
        isBFloat16: block.GetType().GetElementType()!.Name == "BFloat16");

    public static float[] Widen(ReadOnlySpan<ushort> bits, bool isBFloat16)
    {
        var values = new float[bits.Length];
        for (int i = 0; i < values.Length; i++)
        {
            values[i] = isBFloat16 ? BitConverter.Int32BitsToSingle(bits[i] << 16) : (float)BitConverter.UInt16BitsToHalf(bits[i]);
        }
        return values;
    }
}
