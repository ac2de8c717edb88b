using System.Globalization;
using System.Text;
using System.Text.RegularExpressions;

namespace Tokenizer;

/// <summary>The tokenizer of an uncased BERT, written by hand.</summary>
internal sealed class WordPiece(string vocabularyFile, int maxTokens)
{
    private const int LongestWord = 100;
    private static readonly Regex SpecialToken = new(@"(\[(?:CLS|SEP|PAD|UNK|MASK)\])");

    private readonly Dictionary<string, int> _ids =
        File.ReadLines(vocabularyFile).Select((piece, id) => (piece, id)).ToDictionary(entry => entry.piece, entry => entry.id);

    public List<int> Encode(string text)
    {
        // Split gives the special tokens at the odd places.
        var words = SpecialToken.Split(text).SelectMany((part, place) => place % 2 == 1 ? [part] : Words(part));
        return [_ids["[CLS]"], .. words.SelectMany(Pieces).Take(maxTokens - 2), _ids["[SEP]"]];
    }

    private static string[] Words(string text)
    {
        var spaced = new StringBuilder();
        foreach (Rune rune in text.Normalize(NormalizationForm.FormD).ToLowerInvariant().EnumerateRunes().Where(IsKept))
        {
            bool standsAlone = Rune.IsPunctuation(rune) || IsChinese(rune);
            spaced.Append(Rune.IsWhiteSpace(rune) ? " " : standsAlone ? $" {rune} " : $"{rune}");
        }
        return spaced.ToString().Split(' ', StringSplitOptions.RemoveEmptyEntries);
    }

    // Accents and invisible characters go.
    private static bool IsKept(Rune rune) => Rune.GetUnicodeCategory(rune) switch
    {
        UnicodeCategory.Control => rune.Value is '\t' or '\n' or '\r',
        UnicodeCategory.NonSpacingMark or UnicodeCategory.Format or UnicodeCategory.PrivateUse => false,
        _ => rune != Rune.ReplacementChar,
    };

    private static bool IsChinese(Rune rune) => rune.Value
        is (>= 0x3400 and <= 0x4DBF) or (>= 0x4E00 and <= 0x9FFF) or (>= 0xF900 and <= 0xFAFF) or (>= 0x20000 and <= 0x2A6DF)
        or (>= 0x2A700 and <= 0x2B81F) or (>= 0x2B920 and <= 0x2CEAF) or (>= 0x2F800 and <= 0x2FA1F);

    // Each piece is the longest that the vocabulary has. If some part has none, the whole word is unknown.
    private List<int> Pieces(string word)
    {
        if (word.EnumerateRunes().Count() > LongestWord)
        {
            return [_ids["[UNK]"]];
        }
        var pieces = new List<int>();
        for (int start = 0; start < word.Length;)
        {
            string prefix = start == 0 ? "" : "##";
            int end = word.Length;
            while (end > start && !_ids.ContainsKey(prefix + word[start..end]))
            {
                end--;
            }
            if (end == start)
            {
                return [_ids["[UNK]"]];
            }
            pieces.Add(_ids[prefix + word[start..end]]);
            start = end;
        }
        return pieces;
    }
}
