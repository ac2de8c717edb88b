// Records sources and answers, as part of Plain.cs.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using TfMirror.Recording;

internal static class Whole
{
    private static readonly float[,] X = { { 1, 2 }, { 3, 4 } };

    private enum Animal { Cat }

    public static void Record()
    {
        File.WriteAllBytes("é +.bin", new byte[] { 0, 255, 7 });
        using var sources = new Recorder("sources.run");
        sources.Predict(X, sources: new object[] { "\"naïve\"\0\n😀", new FileInfo("é +.bin") });
        sources.Predict(new int[1, 0], new float[0, 4], sources: new[] { "" });

        using var answers = new Recorder("answers.run");
        answers.Predict(X, X, answers: "\\\"😀\n<");
        answers.Predict(X, X, answers: 0.5f);
        answers.Predict(X, X, answers: new List<long> { 1, 2 });
        answers.Predict(X, X, answers: new[] { new Box("cat", 0.5f, new[] { 1, 2 }), null });
        answers.Predict(X, X, answers: new
        {
            names = new[] { "a", "" },
            kind = Animal.Cat,
            best = ("dog", 3),
            mixed = (1, 0.5f),
            scores = new Dictionary<int, float[,]> { [7] = X },
            none = new List<Box>(),
            skipped = (string)null,
            vector = new ReadOnlyMemory<float>(new float[] { 1, 2 }),
            shaped = new NamedArrays { ["x"] = new ShapedArray(new float[] { 1, 2, 3, 4 }, 2, 2) },
            point = new System.Numerics.Vector2(1, 2),
            half = (Half)1.5f,
        });

        using var tokens = new Recorder("tokens.run");
        IReadOnlyList<int> ids = new List<int> { 1, 2 };
        string[] one = { "a" }, two = { "a", "b" };
        tokens.Predict(ids, sources: one);
        tokens.Predict(new List<long> { 1, 2 }, sources: one);
        tokens.Predict(new List<int>(), sources: one);
        tokens.Predict(new[] { ids, ids }, sources: two);
        tokens.Predict(two.Select(_ => new uint[] { 1, 2 }.ToList()), sources: two);
        tokens.Predict(new List<IReadOnlyList<int>> { ids, new List<int>() }, sources: two);
        tokens.Predict(
            new NamedArrays { ["ids"] = new[] { new[] { 1 }, new[] { 2, 3 } }, ["mask"] = ShapedArray.FromList(new[] { ids.Take(1), ids }) },
            sources: two);
    }

    public static Dictionary<string, Action<Recorder>> Misuses() => new()
    {
        ["no-sources"] = it => it.Predict(X, sources: Array.Empty<string>()),
        ["many-sources"] = it => it.Predict(X, sources: Enumerable.Repeat("a", 10_001)),
        ["other-source"] = it => it.Predict(X, sources: new object[] { "a", 1 }),
        ["half-a-pair"] = it => it.Predict(X, sources: new[] { "ab\ud83d" }),
        ["long-text"] = it => it.Predict(X, sources: new[] { new string('é', (1 << 19) + 1) }),
        ["no-file"] = it => it.Predict(X, sources: new[] { new FileInfo("missing.png") }),
        ["large-file"] = it =>
        {
            using (FileStream file = File.Create("large.bin"))
            {
                file.SetLength((64 << 20) + 1);
            }
            it.Predict(X, sources: new[] { new FileInfo("large.bin") });
        },
        ["empty-without-sources"] = it => it.Predict(new List<int>()),
        ["uneven-with-outputs"] = it => it.Predict(new[] { new int[1], new int[2] }, X, sources: new[] { "a", "b" }),
        ["uneven-for-one"] = it => it.Predict(new[] { new int[1], new int[2] }, sources: new[] { "a" }),
        ["many-axes"] = it => it.Predict(new ShapedArray(new[] { 1 }, Enumerable.Repeat(1, 17).ToArray())),
        ["other-answer"] = it => it.Predict(X, X, answers: new { when = DateTime.Now }),
        ["answer-twice"] = it => it.Predict(X, X, answers: new Dictionary<string, object> { ["a.b"] = 1, ["a"] = new { b = 2 } }),
        ["half-a-pair-answered"] = it => it.Predict(X, X, answers: new[] { "\ud83d" }),
        ["many-answers"] = it => it.Predict(X, X, answers: Enumerable.Repeat(new int[1], 100_001)),
        ["long-answer"] = it => it.Predict(X, X, answers: new string('a', 16 << 20)),
        ["endless-answer"] = it =>
        {
            var loop = new List<object>();
            loop.Add(loop);
            it.Predict(X, X, answers: loop);
        },
    };

    private sealed record Box(string Label, float Score, int[] Corner);
}
