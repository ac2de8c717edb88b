#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;

/// <summary>
/// Writes each training step or prediction to a run folder. Leaving a <c>using</c> block closes the
/// run, except by an exception: what it holds stays readable, and shows that it was cut short.
/// </summary>
public sealed class Recorder : IDisposable
{
    private readonly RunFolder _folder;
    private readonly int? _maxSteps;
    private readonly IntPtr? _exceptionAtStart = ExceptionInFlight.Address();
    private readonly RunManifest _manifest;
    private (string Inputs, string Targets) _batchNames;
    private long _recorded;
    private long _trained;
    private long _predicted;
    private long _keptPredictions;
    private long _sequences;
    private bool _canContinue;
    private bool _closed;

    /// <summary>Starts a run in the folder <paramref name="path"/>.</summary>
    /// <param name="path">A new or empty folder.</param>
    /// <param name="maxSteps">
    /// How many steps to keep, from the first, and how many predictions; null keeps them all. A prediction that
    /// continues counts with the one before it.
    /// </param>
    /// <param name="overwrite">Whether to replace a run that the folder already holds.</param>
    /// <param name="precision">
    /// How the port computes: "float32", "tf32", "bfloat16" or "float16". For mixed precision, give the lower one.
    /// </param>
    public Recorder(string path, int? maxSteps = 200, bool overwrite = false, string precision = "float32")
    {
        if (maxSteps < 1)
        {
            throw new ArgumentOutOfRangeException(
                nameof(maxSteps), $"maxSteps is {maxSteps}; it must be at least 1, or null for all");
        }
        _maxSteps = maxSteps;
        _manifest = new RunManifest(precision);
        _folder = new RunFolder(path, overwrite);
        _folder.WriteManifest(_manifest);
    }

    internal bool KeepsNextStep => _maxSteps is null || _trained < _maxSteps;

    internal bool KeepsNextPrediction => Keeps(continues: false);

    /// <summary>What an attachment has to undo when the run ends, such as its hooks.</summary>
    internal Action? Detach { get; set; }

    /// <summary>Reads a model's weights. Those that <c>tfmirror weights</c> saved are in the model's order.</summary>
    /// <param name="path">A safetensors file, the JSON index of several, or a Hugging Face model's folder.</param>
    public static NamedArrays LoadWeights(string path) => WeightFiles.Load(path);

    /// <summary>Records one step. It is on disk on return, so the arrays are free to change.</summary>
    /// <param name="inputs">
    /// The batch, with one row for each example: an array, a <c>ShapedArray[]</c> in the model's
    /// order, or a <see cref="NamedArrays"/>.
    /// </param>
    /// <param name="targets">Its targets or labels, in the same forms; null if the loss needs none.</param>
    /// <param name="weights">The weights from before this step's update, and any state that is not trained.</param>
    /// <param name="loss">The loss of those weights on this batch.</param>
    /// <param name="gradients">Its gradients, under the names of their weights.</param>
    /// <param name="sampleWeights">The weight of each example in the loss, in the same forms as the targets.</param>
    /// <param name="layers">The outputs of any of the layers, such as a dropout's, in the order computed.</param>
    public void Step(
        ShapedArray inputs, ShapedArray? targets, NamedArrays weights, double? loss = null,
        NamedArrays? gradients = null, ShapedArray? sampleWeights = null, NamedArrays? layers = null) =>
        Record(inputs, targets, weights, loss is double value ? new[] { value } : null, gradients, sampleWeights, layers);

    /// <summary>Records one step whose loss was computed in single precision.</summary>
    public void Step(
        ShapedArray inputs, ShapedArray? targets, NamedArrays weights, float loss,
        NamedArrays? gradients = null, ShapedArray? sampleWeights = null, NamedArrays? layers = null) =>
        Record(inputs, targets, weights, new[] { loss }, gradients, sampleWeights, layers);

    /// <summary>
    /// Records one batch of inference. It is on disk on return. In a run that trains, it is held to
    /// the weights after the steps recorded so far.
    /// </summary>
    /// <param name="inputs">
    /// What the model was given: an array, a <c>ShapedArray[]</c> in the model's order, or a <see cref="NamedArrays"/>.
    /// </param>
    /// <param name="outputs">What it returned, in the same forms. Leave it out to check only the preprocessing, or the layers written so far.</param>
    /// <param name="layers">
    /// The outputs of any of the layers, in the order computed, under the port's own names and in its own layout.
    /// </param>
    /// <param name="weights">The port's weights. Without them, the reference's are assumed, or the run's own if it trains.</param>
    /// <param name="sources">
    /// What the program was given, one for each row. A <c>string</c> is a text, and a <see cref="FileInfo"/> is a file,
    /// which is copied into the run. Input rows that differ in length are recorded as one prediction each.
    /// </param>
    /// <param name="answers">
    /// What the program finally gives: arrays, numbers, strings, and lists, dictionaries, tuples or records of them.
    /// </param>
    /// <param name="continues">
    /// Whether this call decodes on from the one before it, with a cache. The inputs then hold only the new tokens.
    /// Outputs may cover only the last position, here and in the first call.
    /// </param>
    /// <example><code>
    /// recorder.Predict(nextToken, logits, continues: true);
    /// recorder.Predict(images, scores, layers: new() { ["conv"] = features });
    /// recorder.Predict(pixels, scores, sources: new[] { new FileInfo("cat.jpg") }, answers: new[] { "tabby" });
    /// </code></example>
    public void Predict(
        ShapedArray inputs, ShapedArray? outputs = null, NamedArrays? layers = null, NamedArrays? weights = null,
        IEnumerable<object>? sources = null, object? answers = null, bool continues = false)
    {
        Arguments read = At($"prediction {_predicted}");
        if (continues && !_canContinue)
        {
            throw read.Error("it continues, and the call before it is not in the run; record the prompt first, without continues");
        }
        _canContinue = false;
        if (!Keeps(continues))
        {
            Count(null, continues);
            return;
        }
        List<StoredSource> given = sources is null ? new() : StoredSource.ReadAll(read, sources);
        if (UnevenRows.Split(read, inputs, given.Count) is not { } rows)
        {
            Count(new PredictionFile(read, inputs, outputs, layers, weights, given, new StoredAnswers(read, answers), _trained, continues), continues);
            return;
        }
        if (outputs is not null || layers is not null || answers is not null || continues)
        {
            throw read.Error(
                "the rows of the inputs differ in length, so no model took them as one batch; "
                + "with outputs, layers, answers or continues, record the padded batch, or one source at a time");
        }
        for (int row = 0; row < rows.Count; row++)
        {
            Count(new PredictionFile(read, rows[row], null, null, weights, given.GetRange(row, 1), new StoredAnswers(read, null), _trained));
        }
        _canContinue = false;
    }

    /// <summary>Stores the final weights, so that the last update is checked too, and closes.</summary>
    public void Finish(NamedArrays weights)
    {
        _folder.WriteFinal(AtStep().Weights(weights, _manifest).Select(it => ("weights/" + it.Name, it.Values)));
        Close();
    }

    /// <summary>Marks the run as whole. Closing twice does no harm.</summary>
    public void Close()
    {
        RunDetach();
        if (!_closed)
        {
            _folder.WriteManifest(_manifest, (_recorded, _trained, _keptPredictions));
            _closed = true;
        }
    }

    /// <summary>Closes the run, unless an exception is leaving the <c>using</c> block.</summary>
    public void Dispose()
    {
        RunDetach();
        if (ExceptionInFlight.Address() is IntPtr now && (now == IntPtr.Zero || now == _exceptionAtStart))
        {
            Close();
        }
    }

    /// <summary>Counts a step that is past the limit.</summary>
    internal void Skip()
    {
        AtStep();
        if (_trained++ == _maxSteps)
        {
            TellTheLimit("steps");
        }
    }

    /// <summary>Counts a prediction that is past the limit.</summary>
    internal void SkipPrediction()
    {
        At($"prediction {_predicted}");
        Count(null);
    }

    internal void Record(
        ShapedArray? inputs, ShapedArray? targets, NamedArrays weights, Array? loss,
        NamedArrays? gradients, ShapedArray? sampleWeights, NamedArrays? layers)
    {
        if (!KeepsNextStep)
        {
            Skip();
            return;
        }
        Arguments read = AtStep();
        var batch = read.Batch(inputs, targets, sampleWeights);
        var batchNames = (Arguments.Names(batch, "inputs"), Arguments.Names(batch, "targets"));
        if (_recorded > 0)
        {
            read.RequireSame("inputs", batchNames.Item1, _batchNames.Inputs);
            read.RequireSame("targets", batchNames.Item2, _batchNames.Targets);
        }
        var tensors = read.Weights(weights, _manifest);
        var members = batch.Concat(read.Members("layers", layers).Select(it => new GroupMember(it.Group, it.Name, it.Values.AsOneStep()))).ToList();
        var file = new List<(string, ArrayView)> { ("rows", ArrayView.Of(new long[] { batch[0].Values.Shape[0] })) };
        if (loss is not null)
        {
            file.Add(("loss", ArrayView.Of(loss)));
        }
        file.AddRange(members.Select(it => (it.Key, it.Values)));
        file.AddRange(tensors.Select(it => ("weights/" + it.Name, it.Values.AsOneStep())));
        file.AddRange(read.Gradients(gradients, tensors).Select(it => ("gradients/" + it.Name, it.Values.AsOneStep())));
        if (members.Count > batch.Count)
        {
            read.RequireLimits(file);
        }
        if (_manifest.Announce(tensors, members))
        {
            _folder.WriteManifest(_manifest);
        }
        _folder.WriteStep(_recorded, file);
        _batchNames = batchNames;
        _recorded++;
        _trained++;
    }

    private bool Keeps(bool continues) => _maxSteps is null || _sequences - (continues ? 1 : 0) < _maxSteps;

    /// <summary>Counts a prediction, and writes it unless it is past the limit.</summary>
    private void Count(PredictionFile? file, bool continues = false)
    {
        if (Keeps(continues))
        {
            _folder.WritePrediction(_predicted, file!);
            _keptPredictions++;
        }
        else if (!continues && _sequences == _maxSteps)
        {
            TellTheLimit("predictions");
        }
        _predicted++;
        _sequences += continues ? 0 : 1;
        _canContinue = true;
    }

    private void RunDetach()
    {
        Detach?.Invoke();
        Detach = null;
    }

    private Arguments AtStep() => At($"step {_trained}");

    private Arguments At(string place) => _closed
        ? throw new InvalidOperationException($"{_folder.Location}, {place}: the run is already closed")
        : new Arguments($"{_folder.Location}, {place}");

    private void TellTheLimit(string what) => Console.Error.WriteLine(
        $"tfmirror: {Path.GetFileName(_folder.Location)} keeps the first {_maxSteps} {what}; set maxSteps to keep more");
}
