#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Text.Json;

/// <summary>What a run holds.</summary>
internal sealed class RunManifest
{
    public const string Format = "tfmirror-run";
    private const int Version = 3;

    private readonly Dictionary<string, List<string>> _names = new();
    private readonly string _recordedAt = DateTimeOffset.Now.ToString("yyyy-MM-dd'T'HH:mm:sszzz", CultureInfo.InvariantCulture);
    private readonly string _precision;
    private List<(string Name, int[] Shape)> _tensors = new();

    public RunManifest(string precision)
    {
        _precision = precision is "float32" or "tf32" or "bfloat16" or "float16"
            ? precision
            : throw new ArgumentException($"precision is '{precision}'; it must be float32, tf32, bfloat16 or float16");
    }

    /// <summary>How the weights differ from those of step 0.</summary>
    public IEnumerable<string> Changes(List<(string Name, ArrayView Values)> weights)
    {
        var known = _tensors.ToDictionary(it => it.Name, it => it.Shape);
        foreach (string name in _tensors.Select(it => it.Name).Except(weights.Select(it => it.Name)))
        {
            yield return $"'{name}' is missing";
        }
        foreach (var (name, values) in weights.Where(_ => known.Count > 0))
        {
            if (!known.TryGetValue(name, out int[]? shape))
            {
                yield return $"'{name}' is new";
            }
            else if (!values.Has(shape))
            {
                yield return $"'{name}' has shape {values}, and had {ArrayView.Text(shape)}";
            }
        }
    }

    /// <summary>Takes in what a step holds, and returns whether any of it is new.</summary>
    public bool Announce(List<(string Name, ArrayView Values)> weights, List<GroupMember> members)
    {
        (int, int) State() => (_tensors.Count, _names.Values.Sum(names => names.Count));

        var before = State();
        if (_tensors.Count == 0)
        {
            _tensors = weights.ConvertAll(it => (it.Name, it.Values.Shape));
        }
        foreach (var group in members.Where(it => it.Name != "").GroupBy(it => it.Group, it => it.Name))
        {
            _names.TryAdd(group.Key, new());
            Merge(_names[group.Key], group);
        }
        return State() != before;
    }

    /// <summary>The run is closed once it has its counts.</summary>
    public void WriteTo(Stream stream, (long Recorded, long Trained, long Predictions)? counts)
    {
        using var json = new Utf8JsonWriter(stream, new JsonWriterOptions { Indented = true });
        json.WriteStartObject();
        json.WriteString("format", Format);
        json.WriteNumber("version", Version);
        json.WriteString("engine", "port");
        json.WriteString("precision", _precision);
        json.WriteString("recorded_at", _recordedAt);
        json.WriteStartArray("tensors");
        foreach (var (name, shape) in _tensors)
        {
            json.WriteStartObject();
            json.WriteString("name", name);
            SafetensorsFile.WriteNumbers(json, "shape", shape.Select(size => (long)size));
            json.WriteEndObject();
        }
        json.WriteEndArray();
        foreach (var (group, names) in _names)
        {
            json.WriteStartArray(group);
            names.ForEach(name => json.WriteStringValue(name));
            json.WriteEndArray();
        }
        json.WriteBoolean("closed", counts is not null);
        if (counts is var (recorded, trained, predictions))
        {
            json.WriteNumber("steps", recorded);
            json.WriteNumber("trained_steps", trained);
            json.WriteNumber("predictions", predictions);
        }
        json.WriteEndObject();
    }

    // Each new name goes just ahead of the next known name, or else at the end.
    private static void Merge(List<string> known, IEnumerable<string> names)
    {
        int place = known.Count;
        foreach (string name in names.Reverse())
        {
            if (known.IndexOf(name) is int index and >= 0)
            {
                place = index;
            }
            else
            {
                known.Insert(place, name);
            }
        }
    }
}
