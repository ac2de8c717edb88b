#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;

/// <summary>The safetensors form: a header's length, that header in JSON, then raw little-endian numbers.</summary>
internal static class SafetensorsFile
{
    public const string Order = "tfmirror.order";
    public const string Metadata = "__metadata__";

    public static void Write(Stream stream, IEnumerable<(string Name, ArrayView Values)> tensors, List<(string Key, string Text)>? metadata = null)
    {
        RequireLittleEndian();
        // The widest types go first, so that every tensor is aligned for its own.
        var ordered = tensors.OrderByDescending(it => it.Values.ElementSize).ToList();
        var entries = new List<(string Key, string Json)>();
        if (metadata is not null)
        {
            entries.Add((Metadata, JsonText.OfObject(metadata.Select(entry => (entry.Key, JsonText.Of(entry.Text))))));
        }
        long end = 0;
        foreach (var (name, values) in ordered)
        {
            long start = end;
            end += values.Count * values.ElementSize;
            entries.Add((name, JsonText.OfObject(new[]
            {
                ("dtype", JsonText.Of(values.TypeName)),
                ("shape", JsonText.OfShape(values.Shape)),
                ("data_offsets", $"[{JsonText.Of(start)}, {JsonText.Of(end)}]"),
            })));
        }
        string header = JsonText.OfObject(entries);
        header = header.PadRight((header.Length + sizeof(long) - 1) / sizeof(long) * sizeof(long));
        stream.Write(BitConverter.GetBytes((long)header.Length));
        stream.Write(Encoding.ASCII.GetBytes(header));
        foreach (Array block in ordered.SelectMany(it => it.Values.Blocks))
        {
            RawBytes.Write(stream, block);
        }
    }

    public static void RequireLittleEndian()
    {
        if (!BitConverter.IsLittleEndian)
        {
            throw new PlatformNotSupportedException("the recorder needs a little-endian machine");
        }
    }
}
