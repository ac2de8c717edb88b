#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;

/// <summary>
/// Turns what a program finally gives into arrays and texts, under dotted names. A list of numbers,
/// or of texts, is one answer. The parts of any other list have the names "0", "1", ...
/// </summary>
internal sealed class StoredAnswers
{
    private readonly Arguments _read;
    private readonly HashSet<string> _taken = new();

    public StoredAnswers(Arguments read, object? answers)
    {
        _read = read;
        if (answers is not null)
        {
            Add(answers, name: "", depth: 0);
        }
    }

    /// <summary>Those of the arrays and of the texts, in order.</summary>
    public List<string> Keys { get; } = new();

    public List<(string Key, ArrayView Values)> Arrays { get; } = new();

    public List<(string Key, string Json)> Texts { get; } = new();

    private static bool IsText(object? value) => value is string or char or Enum;

    private static bool IsNumber(object? value) => value is decimal || (value is not null && ArrayView.CanHold(value.GetType()));

    private static string What(string name) => name == "" ? "the answers" : $"answers['{name}']";

    // Numbers of one type keep it.
    private static Array Numbers(List<object?> numbers)
    {
        var types = numbers.Select(number => number!.GetType()).Distinct().ToList();
        if (types.Count == 1 && ArrayView.CanHold(types[0]))
        {
            return new ArrayList(numbers).ToArray(types[0]);
        }
        return numbers.Select(number => number is IConvertible plain
            ? plain.ToDouble(CultureInfo.InvariantCulture)
            : HalfFloats.Widen(Numbers(new() { number }))[0]).ToArray();
    }

    private void Add(object? value, string name, int depth)
    {
        if (depth > RunLimits.AnswerDepth)
        {
            throw _read.Error($"the answers are nested more than {RunLimits.AnswerDepth} deep");
        }
        switch (value)
        {
            case null:
                AddArray(name, Array.Empty<double>());
                break;
            case not null when IsText(value):
                Texts.Add((Claim(name), JsonText.Of(Text(name, value))));
                break;
            case not null when IsNumber(value):
                AddArray(name, new ShapedArray(Numbers(new() { value })));
                break;
            case Array array when ArrayView.CanHold(array.GetType().GetElementType()!):
                AddArray(name, array);
                break;
            case Array { Rank: > 1 }:
                throw _read.Error($"{What(name)} is a rectangular array that holds no numbers; give a jagged one");
            case Memory<float> memory:
                AddArray(name, memory.ToArray());
                break;
            case ReadOnlyMemory<float> memory:
                AddArray(name, memory.ToArray());
                break;
            case ShapedArray shaped when shaped.Parts() is { } parts:
                AddParts(parts.Select(part => (part.Name, (object?)part.Array)), name, depth);
                break;
            case ShapedArray shaped:
                AddArray(name, shaped);
                break;
            case NamedArrays named:
                Add((ShapedArray)named, name, depth);
                break;
            case IDictionary dictionary:
                var keys = dictionary.Keys.Cast<object>();
                AddParts(keys.Select(key => (FormattableString.Invariant($"{key}"), (object?)dictionary[key])), name, depth);
                break;
            case ITuple tuple:
                AddList(Enumerable.Range(0, tuple.Length).Select(index => (object?)tuple[index]).ToList(), name, depth);
                break;
            case IEnumerable list:
                AddList(list.Cast<object?>().ToList(), name, depth);
                break;
            default:
                AddParts(Members(name, value!), name, depth);
                break;
        }
    }

    private void AddList(List<object?> items, string name, int depth)
    {
        if (items.All(IsNumber))
        {
            AddArray(name, Numbers(items));
        }
        else if (items.All(IsText))
        {
            Texts.Add((Claim(name), JsonText.OfList(items.Select(item => Text(name, item!)))));
        }
        else
        {
            // In a list, a null keeps its place.
            AddParts(items.Select((item, index) => (FormattableString.Invariant($"{index}"), (object?)(item ?? Array.Empty<double>()))), name, depth);
        }
    }

    private void AddParts(IEnumerable<(string Name, object? Value)> parts, string name, int depth)
    {
        var present = parts.Where(part => part.Value is not null).ToList();
        if (present.Count == 0)
        {
            Add(null, name, depth);
        }
        foreach (var (partName, value) in present)
        {
            if (partName == "")
            {
                throw _read.Error("the answers need names that are not empty");
            }
            Add(value, name == "" ? partName : $"{name}.{partName}", depth + 1);
        }
    }

    private void AddArray(string name, ShapedArray array) => Arrays.Add((Claim(name), _read.View(What(name), array, mayBeEmpty: true)));

    private string Claim(string name)
    {
        if (!_taken.Add(name))
        {
            throw _read.Error($"two answers are named '{name}'");
        }
        if (_taken.Count > RunLimits.Answers)
        {
            throw _read.Error($"the answers have over {RunLimits.Answers} parts; give rectangular arrays for long lists");
        }
        string key = name == "" ? "answers" : $"answers/{name}";
        Keys.Add(key);
        return key;
    }

    private string Text(string name, object value)
    {
        string text = value.ToString()!;
        StoredSource.Utf8(_read, $"a text in {What(name)}", text);
        return text;
    }

    // The public properties and fields, each as declared. A trimmed program may have lost them, and then gets the error.
    private List<(string Name, object? Value)> Members(string name, object value)
    {
        const BindingFlags Public = BindingFlags.Public | BindingFlags.Instance;
        Type type = value.GetType();
        var members = new List<(string Name, object? Value)>();
        if (value is not Delegate && type.Namespace is not ("System" or "System.IO" or "System.Threading.Tasks"))
        {
#pragma warning disable IL2075
            var properties = type.GetProperties(Public)
                .Where(property => property.CanRead && property.GetIndexParameters().Length == 0 && !property.PropertyType.IsByRefLike);
            members.AddRange(properties.OrderBy(property => property.MetadataToken).Select(property => (property.Name, (object?)property.GetValue(value))));
            members.AddRange(type.GetFields(Public).OrderBy(field => field.MetadataToken).Select(field => (field.Name, (object?)field.GetValue(value))));
#pragma warning restore IL2075
        }
        return members.Count > 0
            ? members
            : throw _read.Error($"{What(name)} must be numbers, texts, or lists, dictionaries or records of them, not {type.Name}");
    }
}
