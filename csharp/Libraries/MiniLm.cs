using System.Globalization;
using System.Text;
using System.Text.RegularExpressions;
using Microsoft.ML.Tokenizers;

namespace Libraries;

/// <summary>The token ids of sentence-transformers/all-MiniLM-L6-v2, by Microsoft.ML.Tokenizers.</summary>
internal static class MiniLm
{
    private const int MaxTokens = 256;

    public static Func<string, IReadOnlyList<int>> Naive()
    {
        var tokenizer = BertTokenizer.Create("vocab.txt");
        return text => tokenizer.EncodeToIds(text);
    }

    /// <summary>As close as the library's own options come.</summary>
    public static Func<string, IReadOnlyList<int>> WithOptions()
    {
        var tokenizer = BertTokenizer.Create("vocab.txt", new BertOptions { RemoveNonSpacingMarks = true });
        return text => tokenizer.EncodeToIds(text, MaxTokens, out _, out _);
    }

    public static Func<string, IReadOnlyList<int>> Right()
    {
        var tokenizer = BertTokenizer.Create("vocab.txt", new BertOptions
        {
            Normalizer = new UncasedBertNormalizer(),
            PreTokenizer = PreTokenizer.CreateWhiteSpace(),
            SplitOnSpecialTokens = false,
        });
        return text => tokenizer.BuildInputsWithSpecialTokens(tokenizer.EncodeToIds(text, addSpecialTokens: false).Take(MaxTokens - 2));
    }
}

/// <summary>Cleans a text as Python does, and puts spaces round all that is a word by itself. It needs ICU.</summary>
internal sealed class UncasedBertNormalizer : Normalizer
{
    private static readonly Regex SpecialToken = new(@"(\[(?:CLS|SEP|PAD|UNK|MASK)\])");

    public override string Normalize(ReadOnlySpan<char> original) => Normalize(original.ToString());

    // Split gives the special tokens at the odd places.
    public override string Normalize(string original) =>
        string.Join(' ', SpecialToken.Split(original).Select((part, place) => place % 2 == 1 ? part : Clean(part)));

    private static string Clean(string text) =>
        string.Concat(text.Normalize(NormalizationForm.FormD).ToLowerInvariant().EnumerateRunes().Select(Clean));

    private static string Clean(Rune rune) => rune switch
    {
        { Value: '\t' or '\n' or '\r' } => " ",
        _ when IsDropped(rune) => "",
        _ when Rune.IsPunctuation(rune) || (rune.IsAscii && Rune.IsSymbol(rune)) || IsChinese(rune) => $" {rune} ",
        _ => rune.ToString(),
    };

    private static bool IsDropped(Rune rune) => rune == Rune.ReplacementChar || Rune.GetUnicodeCategory(rune)
        is UnicodeCategory.Control or UnicodeCategory.Format or UnicodeCategory.PrivateUse or UnicodeCategory.NonSpacingMark;

    private static bool IsChinese(Rune rune) => rune.Value
        is (>= 0x3400 and <= 0x4DBF) or (>= 0x4E00 and <= 0x9FFF) or (>= 0xF900 and <= 0xFAFF) or (>= 0x20000 and <= 0x2A6DF)
        or (>= 0x2A700 and <= 0x2B81F) or (>= 0x2B920 and <= 0x2CEAF) or (>= 0x2F800 and <= 0x2FA1F);
}
