using System.Text;
using System.Text.RegularExpressions;
using Microsoft.ML.Tokenizers;

namespace Libraries;

/// <summary>The token ids of openai-community/gpt2, by Microsoft.ML.Tokenizers.</summary>
internal static class Gpt2
{
    private const int MaxTokens = 1024;
    private static readonly Dictionary<string, int> SpecialTokens = new() { ["<|endoftext|>"] = 50256 };
    private static readonly Regex Words = new(@"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+");

    public static Func<string, IReadOnlyList<int>> Naive()
    {
        var tokenizer = BpeTokenizer.Create("vocab.json", "merges.txt");
        return text => tokenizer.EncodeToIds(text);
    }

    /// <summary>As close as the library's own options come.</summary>
    public static Func<string, IReadOnlyList<int>> WithOptions() => ByteLevel(new RegexPreTokenizer(Words, SpecialTokens));

    public static Func<string, IReadOnlyList<int>> Right() => ByteLevel(new ByCodePoint(new RegexPreTokenizer(Words, SpecialTokens)));

    private static Func<string, IReadOnlyList<int>> ByteLevel(PreTokenizer preTokenizer)
    {
        var tokenizer = BpeTokenizer.Create(new BpeOptions("vocab.json", "merges.txt")
        {
            ByteLevel = true,
            PreTokenizer = preTokenizer,
            SpecialTokens = SpecialTokens,
        });
        return text => tokenizer.EncodeToIds(text).Take(MaxTokens).ToList();
    }
}

/// <summary>To .NET's regular expressions, a letter or digit past U+FFFF is two symbols. This shows them two letters or digits.</summary>
internal sealed class ByCodePoint(PreTokenizer inner) : PreTokenizer
{
    public override IEnumerable<(int Offset, int Length)> PreTokenize(ReadOnlySpan<char> text) => PreTokenize(text.ToString());

    public override IEnumerable<(int Offset, int Length)> PreTokenize(string text) =>
        inner.PreTokenize(string.Concat(text.EnumerateRunes().Select(StandIn)));

    private static string StandIn(Rune rune) => rune switch
    {
        { IsBmp: false } when Rune.IsLetter(rune) => "ªª",
        { IsBmp: false } when Rune.IsNumber(rune) => "00",
        _ => rune.ToString(),
    };
}
