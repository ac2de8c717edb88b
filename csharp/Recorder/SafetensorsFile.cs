#nullable enable

namespace TfMirror.Recording;

using System;
using System.Buffers.Binary;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text.Json;

/// <summary>The safetensors form: a header's length, that header in JSON, then raw little-endian numbers.</summary>
internal static class SafetensorsFile
{
    public const string Order = "tfmirror.order";

    public static void Write(Stream stream, IEnumerable<(string Name, ArrayView Values)> tensors, List<(string Key, string Text)>? metadata = null)
    {
        RequireLittleEndian();
        // The widest types go first, so that every tensor is aligned for its own.
        var ordered = tensors.OrderByDescending(it => it.Values.ElementSize).ToList();
        using var header = new MemoryStream();
        using (var json = new Utf8JsonWriter(header))
        {
            long end = 0;
            json.WriteStartObject();
            if (metadata is not null)
            {
                json.WritePropertyName("__metadata__");
                json.WriteRawValue(JsonText.OfObject(metadata.Select(entry => (entry.Key, JsonText.Of(entry.Text)))));
            }
            foreach (var (name, values) in ordered)
            {
                long start = end;
                end += values.Count * values.ElementSize;
                json.WriteStartObject(name);
                json.WriteString("dtype", values.TypeName);
                WriteNumbers(json, "shape", values.Shape.Select(size => (long)size));
                WriteNumbers(json, "data_offsets", new[] { start, end });
                json.WriteEndObject();
            }
            json.WriteEndObject();
        }
        while (header.Length % sizeof(long) != 0)
        {
            header.WriteByte((byte)' ');
        }
        stream.Write(BitConverter.GetBytes(header.Length));
        header.WriteTo(stream);
        foreach (Array block in ordered.SelectMany(it => it.Values.Blocks))
        {
            stream.Write(ArrayView.Bytes(block));
        }
    }

    public static void WriteNumbers(Utf8JsonWriter json, string name, IEnumerable<long> numbers)
    {
        json.WriteStartArray(name);
        foreach (long number in numbers)
        {
            json.WriteNumberValue(number);
        }
        json.WriteEndArray();
    }

    public static NamedArrays Read(string path)
    {
        RequireLittleEndian();
        byte[] file = File.ReadAllBytes(path);
        try
        {
            long length = file.Length < sizeof(long) ? -1 : BinaryPrimitives.ReadInt64LittleEndian(file);
            if (length < 0 || length > file.Length - sizeof(long))
            {
                throw new FormatException("it does not start with a safetensors header that fits the file");
            }
            using var header = JsonDocument.Parse(file.AsMemory(sizeof(long), (int)length));
            var weights = new NamedArrays();
            foreach (string name in Names(header.RootElement))
            {
                weights[name] = ReadArray(name, header.RootElement.GetProperty(name), file.AsSpan(sizeof(long) + (int)length));
            }
            return weights;
        }
        catch (Exception error) when (
            error is FormatException or JsonException or InvalidOperationException or KeyNotFoundException)
        {
            throw new InvalidDataException(
                $"{path} cannot be read as weights, such as `tfmirror weights` saves: {error.Message}");
        }
    }

    // The form keeps no order of its own, so `tfmirror weights` lists the names in the metadata.
    private static List<string> Names(JsonElement header)
    {
        var names = header.EnumerateObject().Select(it => it.Name).Where(name => name != "__metadata__").ToList();
        if (!header.TryGetProperty("__metadata__", out JsonElement metadata)
            || metadata.ValueKind != JsonValueKind.Object
            || !metadata.TryGetProperty(Order, out JsonElement text))
        {
            return names;
        }
        using var listed = JsonDocument.Parse(text.GetString() ?? "[]");
        var order = listed.RootElement.EnumerateArray().Select(it => it.GetString()).ToList();
        return names.OrderBy(order.IndexOf).ToList();
    }

    private static ShapedArray ReadArray(string name, JsonElement entry, ReadOnlySpan<byte> data)
    {
        string? type = entry.GetProperty("dtype").GetString();
        int size = type switch
        {
            "F32" => sizeof(float),
            "F64" => sizeof(double),
            _ => throw new FormatException($"'{name}' is {type}, and must be F32 or F64"),
        };
        int[] shape = Integers(entry.GetProperty("shape")), span = Integers(entry.GetProperty("data_offsets"));
        if (span.Length != 2 || span[0] < 0 || span[1] < span[0] || span[1] > data.Length)
        {
            throw new FormatException($"'{name}' lies outside the file, which may have been cut short");
        }
        data = data[span[0]..span[1]];
        if (data.Length % size != 0 || !ArrayView.Fits(shape, data.Length / size))
        {
            throw new FormatException($"'{name}' has {data.Length} bytes for the shape {ArrayView.Text(shape)}");
        }
        Array values = size == sizeof(float) ? new float[data.Length / size] : new double[data.Length / size];
        data.CopyTo(ArrayView.Bytes(values));
        return new ShapedArray(values, shape);
    }

    private static int[] Integers(JsonElement list) => list.EnumerateArray().Select(it => it.GetInt32()).ToArray();

    private static void RequireLittleEndian()
    {
        if (!BitConverter.IsLittleEndian)
        {
            throw new PlatformNotSupportedException("the recorder needs a little-endian machine");
        }
    }
}
