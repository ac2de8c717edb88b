#nullable enable

namespace TfMirror.Recording;

using System;
using System.Buffers;
using System.IO;
using System.Runtime.InteropServices;

/// <summary>
/// Moves the bytes of arrays of any rank and size. Without unsafe code, .NET Standard can reach
/// those only by pinning the array.
/// </summary>
internal static class RawBytes
{
    private const int BufferBytes = 1 << 18;

    public static void Write(Stream stream, Array block) => InParts(Length(block), (buffer, done, count) =>
    {
        At(block, done, count, address => Marshal.Copy(address, buffer, 0, count));
        stream.Write(buffer, 0, count);
    });

    public static void Fill(Array block, Stream stream) => InParts(Length(block), (buffer, done, count) =>
    {
        for (int filled = 0; filled < count;)
        {
            int read = stream.Read(buffer, filled, count - filled);
            filled += read > 0 ? read : throw new FormatException("it was cut short");
        }
        At(block, done, count, address => Marshal.Copy(buffer, 0, address, count));
    });

    /// <summary>The offsets and the length are in bytes.</summary>
    public static void Copy(Array from, long fromOffset, Array to, long toOffset, long length) => InParts(length, (buffer, done, count) =>
    {
        At(from, fromOffset + done, count, address => Marshal.Copy(address, buffer, 0, count));
        At(to, toOffset + done, count, address => Marshal.Copy(buffer, 0, address, count));
    });

    private static long Length(Array block) => block.LongLength * ArrayView.SizeOf(block.GetType().GetElementType()!);

    private static void InParts(long length, Action<byte[], long, int> move)
    {
        byte[] buffer = ArrayPool<byte>.Shared.Rent(BufferBytes);
        for (long done = 0; done < length; done += BufferBytes)
        {
            move(buffer, done, (int)Math.Min(BufferBytes, length - done));
        }
        ArrayPool<byte>.Shared.Return(buffer);
    }

    private static void At(Array block, long offset, int count, Action<IntPtr> use)
    {
        if (offset < 0 || offset + count > Length(block))
        {
            throw new ArgumentOutOfRangeException(nameof(offset));
        }
        GCHandle pinned = GCHandle.Alloc(block, GCHandleType.Pinned);
        try
        {
            use(new IntPtr(pinned.AddrOfPinnedObject().ToInt64() + offset));
        }
        finally
        {
            pinned.Free();
        }
    }
}
