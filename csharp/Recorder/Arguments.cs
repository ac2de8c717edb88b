#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;

/// <summary>Checks what one call of the recorder was given. Its errors name the run and the step or prediction.</summary>
internal sealed class Arguments
{
    private readonly string _place;

    public Arguments(string place) => _place = place;

    public List<GroupMember> Required(string group, ShapedArray? arrays, bool mayBeEmpty = false)
    {
        var members = Members(group, arrays, mayBeEmpty).ToList();
        return members.Count > 0 ? members : throw Error($"{group} must hold at least one array");
    }

    public void RequireLimits(List<(string Key, ArrayView Values)> file)
    {
        long size = file.Sum(it => it.Values.Count * it.Values.ElementSize);
        int layers = file.Count(it => it.Key.StartsWith("layers/", StringComparison.Ordinal));
        if (size > RunLimits.FileBytes)
        {
            throw Error($"it holds {size} bytes, and a file of a run may hold {RunLimits.FileBytes >> 30} GiB; record a smaller batch, or fewer layers");
        }
        if (layers > RunLimits.Layers)
        {
            throw Error($"it holds {layers} layers, and the limit is {RunLimits.Layers}; record fewer layers");
        }
    }

    public List<GroupMember> Batch(ShapedArray? inputs, ShapedArray? targets, ShapedArray? sampleWeights)
    {
        var batch = Required("inputs", inputs);
        if (inputs!.IsList && batch.Count < inputs.Parts()!.Count)
        {
            throw Error("a list of inputs cannot hold null");
        }
        batch.AddRange(Members("targets", targets).Concat(Members("sample_weights", sampleWeights)));
        if (batch.Any(it => it.Values.Shape.Length == 0 || it.Values.Shape[0] != batch[0].Values.Shape[0]))
        {
            throw Error(
                $"{string.Join(", ", batch)}; each needs one row for each example in the batch"
                + (batch.Any(it => it.Name == "" && it.Values.Blocks.Count > 1)
                    ? ". A jagged array is one array: give several as new ShapedArray[] { a, b }" : ""));
        }
        return batch;
    }

    public IEnumerable<GroupMember> Members(string group, ShapedArray? arrays, bool mayBeEmpty = false)
    {
        if (arrays?.Parts() is not { } parts)
        {
            return arrays is null ? Array.Empty<GroupMember>() : new[] { new GroupMember(group, "", View(group, arrays, mayBeEmpty)) };
        }
        return parts.Where(it => it.Array is not null).Select(it => it.Name == ""
            ? throw Error($"{group} need names that are not empty")
            : new GroupMember(group, it.Name, View($"{group}['{it.Name}']", it.Array, mayBeEmpty)));
    }

    public static string Names(List<GroupMember> batch, string group) =>
        string.Join(", ", batch.Where(it => it.Group == group)
            .Select(it => it.Name == "" ? "one array" : $"'{it.Name}'")
            .OrderBy(name => name, StringComparer.Ordinal).DefaultIfEmpty("left out"));

    public void RequireSame(string group, string names, string before)
    {
        if (names != before)
        {
            throw Error($"the {group} are {names}, and at step 0 they were {before}");
        }
    }

    public List<(string Name, ArrayView Values)> Weights(NamedArrays? weights, RunManifest? known = null)
    {
        if (weights is null || weights.Count == 0)
        {
            throw Error("weights must be given by name, such as new() { [\"hidden/kernel\"] = w }");
        }
        if (weights.Any(it => it.Key == ""))
        {
            throw Error("weights need names that are not empty");
        }
        var tensors = weights.Select(it => (Name: it.Key, Values: View($"'{it.Key}'", it.Value).AsFloats())).ToList();
        var changes = known?.Changes(tensors).ToList() ?? new();
        if (changes.Count > 0)
        {
            throw Error(
                $"the weights differ from step 0's: {string.Join("; ", changes.Take(3))}"
                + (changes.Count > 3 ? $"; and {changes.Count - 3} more" : ""));
        }
        return tensors;
    }

    public IEnumerable<(string Name, ArrayView Values)> Gradients(
        NamedArrays? gradients, List<(string Name, ArrayView Values)> weights)
    {
        foreach (var (name, array) in (gradients ?? new()).Where(it => it.Value is not null))
        {
            ArrayView gradient = View($"the gradient of '{name}'", array).AsFloats();
            ArrayView tensor = weights.Find(it => it.Name == name).Values
                ?? throw Error($"there is a gradient for '{name}', but no such weights");
            yield return gradient.Has(tensor.Shape)
                ? (name, gradient)
                : throw Error($"the gradient of '{name}' has shape {gradient}, and its weights {tensor}");
        }
    }

    public ArrayView View(string what, ShapedArray? array, bool mayBeEmpty = false)
    {
        try
        {
            ArrayView view = array?.View().Widened() ?? throw new ArgumentException("it is null");
            if (view.Shape.Length > RunLimits.Axes)
            {
                throw new ArgumentException($"it has {view.Shape.Length} axes, and the limit is {RunLimits.Axes}");
            }
            return view.Count > 0 || mayBeEmpty ? view : throw new ArgumentException("it is empty");
        }
        catch (ArgumentException error)
        {
            throw Error($"{what} cannot be read as an array: {error.Message}");
        }
    }

    public ArgumentException Error(string problem) => new($"{_place}: {problem}");
}

/// <summary>One of the inputs, targets, outputs, sample weights or layers. A lone array has the name "".</summary>
internal sealed class GroupMember
{
    public GroupMember(string group, string name, ArrayView values) => (Group, Name, Values) = (group, name, values);

    public string Group { get; }

    public string Name { get; }

    public ArrayView Values { get; }

    public string Key => Name == "" ? Group : $"{Group}/{Name}";

    public override string ToString() => Name == "" ? $"{Group} have shape {Values}" : $"{Group}['{Name}'] has shape {Values}";
}
