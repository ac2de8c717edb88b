#nullable enable

namespace TfMirror.Recording;

using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text;

/// <summary>Spells JSON, in ASCII.</summary>
internal static class JsonText
{
    public static string Of(string? text)
    {
        if (text is null)
        {
            return "null";
        }
        var json = new StringBuilder("\"");
        foreach (char letter in text)
        {
            if (letter is '"' or '\\')
            {
                json.Append('\\').Append(letter);
            }
            else if (letter is < ' ' or > '~')
            {
                json.Append("\\u").Append(((int)letter).ToString("x4", CultureInfo.InvariantCulture));
            }
            else
            {
                json.Append(letter);
            }
        }
        return json.Append('"').ToString();
    }

    public static string Of(long number) => number.ToString(CultureInfo.InvariantCulture);

    public static string OfShape(int[] shape) => $"[{string.Join(", ", shape.Select(size => Of(size)))}]";

    public static string OfList(IEnumerable<string?> texts) => $"[{string.Join(", ", texts.Select(Of))}]";

    public static string OfObject(IEnumerable<(string Key, string Json)> members) =>
        "{" + string.Join(", ", members.Select(member => $"{Of(member.Key)}: {member.Json}")) + "}";
}
