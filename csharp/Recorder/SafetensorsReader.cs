#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;

/// <summary>Reads a safetensors file of any size. Whatever is wrong with it throws a <see cref="FormatException"/>.</summary>
internal sealed class SafetensorsReader
{
    private const int LongestHeader = 100_000_000;
    private const int LongestArray = 0x7FFFFFC7;

    private readonly Stream _stream;
    private readonly List<(string Key, object? Value)> _header;
    private readonly long _dataStart;

    public SafetensorsReader(Stream stream)
    {
        SafetensorsFile.RequireLittleEndian();
        _stream = stream;
        var length = new long[] { -1 };
        if (stream.Length >= sizeof(long))
        {
            RawBytes.Fill(length, stream);
        }
        if (length[0] < 0 || length[0] > Math.Min(LongestHeader, stream.Length - sizeof(long)))
        {
            throw new FormatException("it does not start with a safetensors header that fits the file");
        }
        var header = new byte[length[0]];
        RawBytes.Fill(header, stream);
        _header = JsonInput.Members(JsonInput.Parse(Encoding.UTF8.GetString(header)), "its header");
        _dataStart = stream.Position;
    }

    /// <summary>Null if the file has none under that key.</summary>
    public string? Metadata(string key) =>
        JsonInput.Member(_header, SafetensorsFile.Metadata, "its header") is { } metadata
            ? JsonInput.Member(metadata, key, "its metadata") as string
            : null;

    /// <summary>The form keeps no order of its own, so tfmirror lists the names in the metadata.</summary>
    public NamedArrays Tensors()
    {
        var entries = _header.Where(it => it.Key != SafetensorsFile.Metadata).Select(it => Describe(it.Key, it.Value)).ToList();
        long end = 0;
        foreach (var entry in entries.OrderBy(it => it.Start).ThenBy(it => it.End))
        {
            end = entry.Start >= end ? entry.End : throw new FormatException($"'{entry.Name}' shares its bytes with another tensor");
        }
        var order = JsonInput.ListOf<string>(JsonInput.Parse(Metadata(SafetensorsFile.Order) ?? "[]"), SafetensorsFile.Order);
        var tensors = new NamedArrays();
        foreach (var entry in entries.OrderBy(it => order.IndexOf(it.Name)))
        {
            var values = Array.CreateInstance(entry.Element, (int)((entry.End - entry.Start) / ArrayView.SizeOf(entry.Element)));
            _stream.Position = _dataStart + entry.Start;
            RawBytes.Fill(values, _stream);
            tensors[entry.Name] = new ShapedArray(values, entry.Shape);
        }
        return tensors;
    }

    private (string Name, Type Element, long[] Shape, long Start, long End) Describe(string name, object? entry)
    {
        object? Part(string key) => JsonInput.Member(entry, key, $"'{name}'");

        string type = Part("dtype") as string ?? "of no type";
        Type element = ArrayView.ElementNamed(type)
            ?? throw new FormatException($"'{name}' is {type}, and must be F64, F32, F16, BF16, an integer type or BOOL");
        var shape = JsonInput.ListOf<long>(Part("shape"), $"the shape of '{name}'");
        var span = JsonInput.ListOf<long>(Part("data_offsets"), $"the offsets of '{name}'");
        if (span.Count != 2 || span[0] < 0 || span[1] < span[0] || span[1] > _stream.Length - _dataStart)
        {
            throw new FormatException($"'{name}' lies outside the file, which may have been cut short");
        }
        // As a double, the product cannot wrap round to a size that fits.
        double count = shape.Aggregate(1.0, (product, size) => product * size);
        if (shape.Any(size => size is < 0 or > int.MaxValue) || count * ArrayView.SizeOf(element) != span[1] - span[0])
        {
            throw new FormatException($"'{name}' has {span[1] - span[0]} bytes for the shape ({string.Join(", ", shape)})");
        }
        return count <= LongestArray
            ? (name, element, shape.ToArray(), span[0], span[1])
            : throw new FormatException($"'{name}' has {count:F0} values, and an array in .NET holds at most {LongestArray}");
    }
}
