#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text;

/// <summary>
/// Reads JSON, for which .NET Standard has no library. A value is a list of members, a list of values,
/// a string, a long, a double, a bool or null. Whatever is wrong throws a <see cref="FormatException"/>.
/// </summary>
internal sealed class JsonInput
{
    private const int Deepest = 64;

    private readonly string _text;
    private int _place;

    private JsonInput(string text) => _text = text;

    public static object? Parse(string text)
    {
        var input = new JsonInput(text);
        object? value = input.ReadValue(depth: 0);
        input.SkipSpace();
        return input._place == text.Length ? value : throw input.Error();
    }

    /// <summary>The members of an object, in order.</summary>
    public static List<(string Key, object? Value)> Members(object? value, string what) =>
        value as List<(string, object?)> ?? throw new FormatException($"{what} must be a JSON object");

    /// <summary>Null if the object has no such member.</summary>
    public static object? Member(object? value, string key, string what) => Members(value, what).Find(member => member.Key == key).Value;

    public static List<T> ListOf<T>(object? value, string what) => value is List<object?> items && items.TrueForAll(item => item is T)
        ? items.ConvertAll(item => (T)item!)
        : throw new FormatException($"{what} must be a list of {(typeof(T) == typeof(string) ? "strings" : "integers")}");

    private object? ReadValue(int depth)
    {
        if (depth > Deepest)
        {
            throw new FormatException($"its JSON is nested more than {Deepest} deep");
        }
        if (Takes('{'))
        {
            return ReadItems('}', () => (ReadKey(), ReadValue(depth + 1)));
        }
        if (Takes('['))
        {
            return ReadItems(']', () => ReadValue(depth + 1));
        }
        return Takes('"') ? ReadString() : ReadWord();
    }

    private List<T> ReadItems<T>(char closing, Func<T> readItem)
    {
        var items = new List<T>();
        while (!Takes(closing))
        {
            items.Add(items.Count == 0 || Takes(',') ? readItem() : throw Error());
        }
        return items;
    }

    private string ReadKey()
    {
        string key = Takes('"') ? ReadString() : throw Error();
        return Takes(':') ? key : throw Error();
    }

    private string ReadString()
    {
        var text = new StringBuilder();
        for (char letter = Next(); letter != '"'; letter = Next())
        {
            text.Append(letter == '\\' ? ReadEscape() : letter);
        }
        return text.ToString();
    }

    private char ReadEscape()
    {
        char letter = Next();
        if (letter == 'u')
        {
            string digits = new(new[] { Next(), Next(), Next(), Next() });
            return ushort.TryParse(digits, NumberStyles.AllowHexSpecifier, CultureInfo.InvariantCulture, out ushort code) ? (char)code : throw Error();
        }
        int place = "\"\\/bfnrt".IndexOf(letter);
        return place >= 0 ? "\"\\/\b\f\n\r\t"[place] : throw Error();
    }

    private object? ReadWord()
    {
        int start = _place;
        while (_place < _text.Length && (char.IsLetterOrDigit(_text[_place]) || _text[_place] is '+' or '-' or '.'))
        {
            _place++;
        }
        string word = _text[start.._place];
        return word switch
        {
            "null" => null,
            "true" or "false" => word == "true",
            _ when long.TryParse(word, NumberStyles.AllowLeadingSign, CultureInfo.InvariantCulture, out long whole) => (object)whole,
            _ when double.TryParse(word, NumberStyles.Float, CultureInfo.InvariantCulture, out double number) => number,
            _ => throw Error(),
        };
    }

    private char Next() => _place < _text.Length ? _text[_place++] : throw Error();

    private bool Takes(char sign)
    {
        SkipSpace();
        bool isNext = _place < _text.Length && _text[_place] == sign;
        _place += isNext ? 1 : 0;
        return isNext;
    }

    private void SkipSpace()
    {
        while (_place < _text.Length && _text[_place] is ' ' or '\t' or '\n' or '\r')
        {
            _place++;
        }
    }

    private FormatException Error() => new($"its JSON is not valid at character {_place}");
}
