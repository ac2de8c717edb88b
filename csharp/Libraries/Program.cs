// Prepares a model's inputs with a popular .NET library, and records them as PORT.run.
// Each model has a port as one would first write it, and a right one. docs/dotnet-settings.md compares them.
using System.Text.Json;
using Libraries;
using TfMirror.Recording;

// The tokenizers read their vocabularies from the current folder.
var tokenizers = new Dictionary<string, Func<Func<string, IReadOnlyList<int>>>>
{
    ["minilm-naive"] = MiniLm.Naive,
    ["minilm-options"] = MiniLm.WithOptions,
    ["minilm-right"] = MiniLm.Right,
    ["gpt2-naive"] = Gpt2.Naive,
    ["gpt2-options"] = Gpt2.WithOptions,
    ["gpt2-right"] = Gpt2.Right,
};
var readers = new Dictionary<string, Func<string, ShapedArray>>
{
    ["resnet-naive"] = Images.NaiveResNet,
    ["resnet-right"] = Images.RightResNet,
    ["vit-naive"] = Images.NaiveVit,
    ["vit-right"] = Images.RightVit,
    ["detr-naive"] = Images.NaiveDetr,
    ["detr-right"] = Images.RightDetr,
    ["whisper-naive"] = Whisper.Naive,
    ["whisper-right"] = Whisper.Right,
};
if (args.Length < 2 || !(tokenizers.ContainsKey(args[0]) || readers.ContainsKey(args[0])))
{
    Console.Error.WriteLine($"give a JSON list of texts after one of {string.Join(", ", tokenizers.Keys)};");
    Console.Error.WriteLine($"or give files after one of {string.Join(", ", readers.Keys)}");
    return 2;
}

using var recorder = new Recorder($"{args[0]}.run", maxSteps: null, overwrite: true);
if (tokenizers.TryGetValue(args[0], out var create))
{
    var encode = create();
    foreach (string text in JsonSerializer.Deserialize<string[]>(File.ReadAllText(args[1]))!)
    {
        recorder.Predict(encode(text), sources: [text]);
    }
    return 0;
}
foreach (string path in args[1..])
{
    recorder.Predict(readers[args[0]](path), sources: [new FileInfo(path)]);
}
return 0;
