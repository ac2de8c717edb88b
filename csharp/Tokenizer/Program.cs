// Turns texts into the token ids of all-MiniLM-L6-v2. Its tokenizer has one bug.
// The lines marked "recorder" are all that a check adds.
using System.Text.Json;
using TfMirror.Recording; // recorder
using Tokenizer;

var tokenizer = new WordPiece("vocab.txt", maxTokens: 256);
string[] texts = JsonSerializer.Deserialize<string[]>(File.ReadAllText(args[0]))!;
List<int>[] ids = Array.ConvertAll(texts, tokenizer.Encode);
Console.WriteLine($"{texts.Length} texts have {ids.Sum(row => row.Count)} tokens");

using var recorder = new Recorder("port.run", overwrite: true); // recorder
recorder.Predict(ids, sources: texts); // recorder
